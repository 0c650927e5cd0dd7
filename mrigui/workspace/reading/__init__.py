"""Reading a study: hanging it in viewports, measuring in it, and lining its priors up."""
