"""``python -m stopwise``."""

from stopwise.cli.main import run

if __name__ == "__main__":
    run()
