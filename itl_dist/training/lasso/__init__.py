"""The LASSO's whole path, from sums of products that one pass over the rows gives."""
