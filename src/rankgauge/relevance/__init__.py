"""Makes and reshapes grades, from behaviour and from business goals."""
