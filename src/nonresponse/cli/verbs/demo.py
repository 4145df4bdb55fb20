"""The verb that needs no file."""

from nonresponse.cli.app import app
from nonresponse.cli.output import Output, announce_compiling
from nonresponse.cli.shared import COMMON


@app.command
def demo(*, seed: int = 1, output: Output = COMMON.output) -> None:
    """See the bias of dropping incomplete rows, and its repair, on a simulated survey whose truth is known.

    Example: nonresponse demo --seed 7

    Parameters
    ----------
    seed
        Draw another survey.
    """
    from nonresponse.methods.demo import Demonstration

    announce_compiling()
    output.show(Demonstration.run(seed))
