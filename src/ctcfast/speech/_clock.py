"""Keeping decoded sound on a player's clock, by the rules of FFmpeg's own program."""

from dataclasses import dataclass

HOLE = 0.05  # seconds by which a frame has to be late. Containers round its time by less.
DRIFT = 0.03  # seconds by which it has to be early
SQUEEZE = 0.1  # the most by which a frame is shortened, to catch up

# A jump of more than so many seconds, forward or back, is a break in the time stamps and not in the sound.
# The first pair is for formats whose clock may start anew, as a transport stream's may. Forward, they are FFmpeg's
# dts_delta_threshold and dts_error_threshold.
_BREAKS = {True: (10.0, 0.1), False: (30 * 3600.0, 1.0)}


@dataclass
class Clock:
    now: float  # the time stamp that the next frame should have
    may_restart: bool
    has_started: bool = False
    is_catching_up: bool = False

    def place(self, stamp: float | None, seconds: float) -> tuple[float, float]:
        """The silence before a frame, and the share of its length that it keeps."""
        late = 0.0 if stamp is None else stamp - self.now
        forward, back = _BREAKS[self.may_restart and self.has_started]  # sound may start long after the picture
        if not -back <= late <= forward:
            self.now, late = self.now + late, 0.0
        self.has_started = True
        # A recorder whose sound card runs fast has more samples than its stamps allow for.
        self.is_catching_up = late < (0 if self.is_catching_up else -DRIFT)
        cut = min(-late, SQUEEZE * seconds) if self.is_catching_up else 0.0
        self.is_catching_up &= cut < -late
        hole = late if late > HOLE else 0.0
        self.now += hole + seconds - cut
        return hole, 1 - cut / seconds
