"""Models in the application: training, files, approval, predictions and their later scoring."""
