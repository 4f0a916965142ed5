"""A package with the name of one of graphdbg's folders."""

CENTS_A_GRAM = 2
