import os

# Workers that share the cores lose far more to BLAS's spinning threads than they gain. They inherit this.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
