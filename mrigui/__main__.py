"""`python -m mrigui`, which is the same as the `mrigui` command."""

from mrigui.cli import main

if __name__ == "__main__":
    main()
