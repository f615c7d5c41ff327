"""What both back ends share: arguments in any form, read into one checked `Problem`."""
