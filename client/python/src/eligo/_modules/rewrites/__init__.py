"""Operations of ATen in terms of simpler ones. Each function has its operation's arguments.

Those that PyTorch itself defines in that way need no entry.
"""

from eligo._modules.rewrites import elementwise, layers, moves, reductions

REWRITES = elementwise.REWRITES | reductions.REWRITES | moves.REWRITES | layers.REWRITES
