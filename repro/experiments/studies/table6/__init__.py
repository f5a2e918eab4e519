"""Table 6: image classification by sparse coding."""
