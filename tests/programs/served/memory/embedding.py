def embed(texts):
    return [[1.0, 0.0] if "cat" in text else [0.0, 1.0] for text in texts]
