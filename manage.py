#!/usr/bin/env python
from portal.manage import main

if __name__ == "__main__":
    main()
