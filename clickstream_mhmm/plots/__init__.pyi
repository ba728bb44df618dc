from .sessions import session_lengths as session_lengths
from .sessions import symbol_shares as symbol_shares
from .style import new_figure as new_figure
from .style import symbol_colours as symbol_colours
