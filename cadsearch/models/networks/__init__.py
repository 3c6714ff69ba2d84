"""Networks that are fine-tuned from a pretrained backbone, in torch."""
