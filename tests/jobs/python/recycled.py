"""Runs two files whose code objects have the same address, name, first line and line table."""

kept = []
template = compile("kept.append(b'x' * size)\ninput('kept\\n')", "template.py", "exec")
size = 100_000
input("ready\n")
code = template.replace(co_filename="first.py")
exec(code)
address = id(code)
del code
candidates = [template.replace(co_filename="second.py") for _ in range(100)]
exec(next(code for code in candidates if id(code) == address))
