"""`python -m initlab`."""

from initlab.cli import main

if __name__ == "__main__":
    main(prog_name="initlab")
