"""Real site software from Debian's packages, installed in a temporary folder and served on loopback."""
