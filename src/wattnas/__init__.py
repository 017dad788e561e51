"""From labelled images and a time budget to the accuracy-energy front."""
