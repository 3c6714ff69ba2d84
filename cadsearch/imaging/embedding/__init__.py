"""From images to the features of a frozen, pretrained backbone."""
