from lra_bench.training.runner.folder import SET_ASIDE, checkpoint_to_resume, logging_to  # noqa: F401
