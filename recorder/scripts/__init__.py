"""Each script is recorded into an archive of its own."""

from recorder.scripts import support, travel

SCRIPTS = {"support": support.script, "travel": travel.script}
