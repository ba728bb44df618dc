"""What a model is: its parameters, and how it scores, samples and is saved."""
