"""A script with no `main`, started by an import: all its work is part of that import."""

from _pace import epochs  # isort: skip

if __name__ == "__main__":
    import trains_while_imported  # noqa: F401
else:
    predictions = []
    for _ in epochs():
        for _ in range(8):
            predictions.append(bytearray(b"p") * 350_000)
