"""Run folders: training, monitoring, comparing and publishing them."""
