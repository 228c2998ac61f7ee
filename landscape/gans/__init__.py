"""All that knows of generators and images: losses, data, samples and scores."""
