"""From whitened samples to a solution. Each folder is a family of methods; the files here serve several."""
