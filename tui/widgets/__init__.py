"""The parts of the screen: lines of text, panels, and the picture of the sound."""
