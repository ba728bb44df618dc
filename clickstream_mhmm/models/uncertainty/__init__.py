"""How sure a fit is: standard errors, the bootstrap, and outcomes by cluster."""
