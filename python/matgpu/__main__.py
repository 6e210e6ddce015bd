"""The `matgpu` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python would hold Ctrl-C back until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["matgpu", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
