"""Linear spectral unmixing. Read it in this order.

``estimator``    the parameters, and the steps of a fit
``endmembers``   the choice between pure pixels and facets
``subspace``     the noise, the number of materials, and the subspace that they span
``pure_pixels``  endmembers from the purest pixels
``facets``       endmembers from the facets of the simplex, which needs no pure pixel
``abundances``   non-negative least squares for many pixels at once
"""
