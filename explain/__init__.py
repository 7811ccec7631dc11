"""From a model and an image to a heatmap, its faithfulness and its overlay."""
