"""Input checks, the kernel decorator, threads and small linear algebra."""
