"""Every constant that steers the Langevin sampler, with its reason.

Seconds set only the steps per draw, which bear on the Monte Carlo error and not on the bias. They are estimated from
counts of operations and never read from a clock, so a seed gives the same draws anywhere.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class LangevinSettings:
    # What a user may fix. None is tuned.
    sweeps: int | None = None
    steps: int | None = None
    step_size: float | None = None
    target_accept: float = 0.8

    # The gradient estimator

    # There is one auxiliary chain per observation. Small data get more, which is cheap and lowers the noise, up to
    # this many chains, sites, and chains per observation.
    ample_chains: int = 512
    ample_sites: int = 2**15
    most_chains_per_row: int = 16
    # From this many rows the statistics are Rao-Blackwellised, and rows share chains. Each distinct set of parameters
    # costs a pass of its own and needs its own centre, so there must be few, with enough rows each.
    many_rows: int = 1024
    most_kinds: int = 16
    least_rows_per_kind: int = 128
    first_rows_per_chain: int = 8
    most_rows_per_chain: int = 32
    # The number of shared chains makes their noise this share of the Fisher information, in a typical direction.
    wanted_noise: float = 0.5
    # Rao-Blackwellising costs about five sweeps, so it is given up if it needs more chains per row than this.
    most_shared_chains: float = 0.6
    # It is also given up unless the data are ample: at most this share of the coefficients may have less information
    # than so many floors, because shared chains would seldom see their events.
    most_sparse: float = 0.1
    few_events: int = 16

    # The sweeps per step are tuned for this autocorrelation of the chains. The metric corrects for what is left.
    wanted_autocorrelation: float = 0.4
    most_sweeps: int = 160
    # Its lower and its upper estimate are so many standard errors below the measured one.
    autocorrelation_margins: tuple[float, float] = (1.5, -0.5)
    # With few observations, a step changes each chain's target too much for that correction. So all chains together
    # make this many sweeps, or this many updates of a site if that is less.
    ample_sweeps: int = 4096
    ample_updates: int = 2**20
    least_sweeps: int = 3

    # The metric

    # The whole Fisher matrix is kept up to this many coefficients. Past it, a step would spend its time there.
    dense_limit: int = 2000
    # The step sizes at which the error was found to be a few percent of a posterior sd.
    dense_step_size: float = 0.4
    block_step_size: float = 0.25
    # An estimate of the whole matrix rests on this many pairs of chains per coefficient, within these bounds.
    pairs_per_coefficient: int = 10
    least_pairs: int = 320
    ample_pairs: int = 4000
    # The blocks are estimated from at least this many states.
    least_states: int = 2000
    # The low-rank correction starts at the first rank, and takes the largest if most eigenvalues that it finds exceed
    # `stiff_eigenvalue`. A round of its iteration costs the rank times the square of the size, up to `most_work`.
    first_rank: int = 32
    most_rank: int = 384
    stiff_eigenvalue: float = 2.5
    most_work: float = 3e10
    # Eigenvalues against the blocks are corrected from this size on. The step size times one that is not corrected
    # may be at most `uncorrected_step`, well short of instability.
    corrected_eigenvalue: float = 1.25
    uncorrected_step: float = 0.6
    # The field of a value that nobody chose moves no further than at this step size, about 1 in its log odds.
    unseen_step_size: float = 0.1
    # An excluded edge is given at least this many times the curvature that its surplus events would bring. More would
    # lessen the bias in its inclusion, and add as much to the Monte Carlo error.
    pull_margin: float = 2.0
    # The chains' lag is corrected along directions with an autocorrelation from the first on, up to the second.
    notable_autocorrelation: float = 0.1
    most_corrected_autocorrelation: float = 0.6

    # In units of the surrogate's sd, a gradient's usual size is under 1 in each coefficient and in root mean square.
    # Past these it is tamed.
    largest_entry: float = 6.0
    largest_mean: float = 1.5

    # The prior move

    # Edges that stand in for each other trade places slowly, and a Gibbs pass costs far less than a gradient.
    selection_passes: int = 5
    # All but the first are overrelaxed by this much, which about doubles their reach along a narrow valley,
    pass_overrelaxation: float = 0.9
    # and leave out the edges that warm-up found less likely than this.
    least_active_inclusion: float = 0.02
    # Below this acceptance rate, Gaussian stand-ins for the fields' priors do more harm than good.
    least_stand_in_acceptance: float = 0.3

    # Warm-up

    # The start is the mode of the pseudo-posterior, found in so many Newton steps on so many rows. Where many sites
    # share few coefficients, as on a lattice, a sample of the sites serves.
    newton_steps: int = 12
    # With many rows the first steps overshoot and must be short, so a search that is still far off may take this many.
    most_newton_steps: int = 48
    start_rows: int = 10_000
    start_units: int = 200
    # If chains from the data run away in so many sweeps, the couplings are weakened by this share, at most so often.
    trial_sweeps: int = 40
    retreat: float = 0.12
    most_retreats: int = 10
    # On the way back from weaker couplings the curvature grows, so the step size starts low and doubles so often.
    doublings: int = 2
    # Windows double from this many steps.
    first_window: int = 32
    # However short `tune` is, warm-up takes this many windows, and up to that many while they still change much.
    least_windows: int = 3
    patient_windows: int = 6
    # A window has moved if the curvature along a leading direction has changed by this factor.
    moved_curvature: float = 3.0
    # At this share of the assumed curvature, the step crawls.
    far_too_flat: float = 0.1
    # Where the curvature's squared coefficient of variation is at least the first bound, the step size times it is
    # kept at this. A window sees few walls, so it understates that variation. Rare events inflate it without limit, so
    # it counts only up to the second bound.
    wanted_variation: float = 0.0035
    variation_bounds: tuple[float, float] = (0.04, 0.11)
    # The step size is also halved while the score's variance is this many times the Fisher information, or while this
    # share of gradients is tamed. In unsettled windows only `clear_taming` counts.
    wanted_dispersion: float = 1.15
    wanted_taming: float = 0.001
    clear_taming: float = 0.05
    least_step_size: float = 0.015
    # With ample data, up to this many directions are damped first: by so many times the curvature of one that was
    # tamed, as more would freeze it, or else by this factor on the gradient's sd.
    most_damped: int = 3
    tamed_damping: float = 8.0
    dispersed_damping: float = 1.5
    # A slow posterior gets up to this many times the steps per draw, while a draw lasts less than this long.
    most_thinning: int = 8
    seconds_per_draw: float = 0.04
    # An uncertain indicator keeps its value for a time that grows as the root of the rows. So selection takes this
    # many steps per draw for that many rows, and up to twice as many while a draw lasts less than this long.
    selection_steps: int = 8
    selection_rows: int = 400
    selection_seconds: float = 0.08
    # The Bayes factor that groups differ rests on few draws of warm-up, so those take more steps.
    ladder_steps: int = 16

    # Every so many draws, fresh chains from opposite ends run for the sweeps of so many steps, and at least so many,
    # to look for other modes.
    draws_between_scouts: int = 100
    scout_steps: int = 25
    scout_sweeps: int = 200
