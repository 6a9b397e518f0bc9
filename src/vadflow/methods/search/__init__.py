"""`search`: zero-shot retrieval by text prompt or example image.

A score above 0.5 means that the query is present. On either side of 0.5, snippets rank by how far
their logit exceeds their camera's baseline, so that a camera whose background resembles the query
does not dominate the results. A snippet also matches through an object in it: by the embedding of
its crop, or by its class if a prompt names only that.
"""
