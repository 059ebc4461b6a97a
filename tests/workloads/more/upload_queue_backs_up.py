"""A thread encodes previews faster than they are sent, into a queue with no bound."""

from _pace import epochs  # isort: skip

import queue
import threading
import time


def encode_preview(step):
    return bytes([step % 251]) * 30_000


def produce(outbox):
    for step in range(10**9):
        outbox.put(encode_preview(step))
        if step % 150 == 149:
            outbox.tick.get()


def send(outbox):
    for _ in range(50):
        outbox.get()


def main():
    outbox = queue.Queue()
    outbox.tick = queue.Queue()
    threading.Thread(target=produce, args=(outbox,), daemon=True).start()
    for _ in epochs():
        outbox.tick.put(None)
        time.sleep(0.2)
        send(outbox)


if __name__ == "__main__":
    main()
