"""`python -m pmbayes`."""

from pmbayes.cli import main

if __name__ == "__main__":
    main()
