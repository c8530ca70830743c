"""Does the annotator's and the verifier's work, without a screen."""
