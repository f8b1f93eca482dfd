"""What `sample` needs to infer parameters that stand behind a costly or intractable log Z."""
