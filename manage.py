#!/usr/bin/env python3
from clinic.cli import main

if __name__ == "__main__":
    main()
