from .sequences import Sequences as Sequences
