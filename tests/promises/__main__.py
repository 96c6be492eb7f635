"""Extend the listings. With `sample`, record what this release stores."""

import sys

from tests.promises import listings, samples

if sys.argv[1:] == ["sample"]:
    print(samples.record())
elif sys.argv[1:]:
    sys.exit("usage: python -m tests.promises [sample]")
else:
    for name in listings.LISTINGS:
        listings.extend(name)
