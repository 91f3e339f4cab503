"""What every layer needs: input checks, kernels, threads, small linear algebra, seeds, progress and files."""
