"""Runs several writers of one store a step at a time, in an order that a test chooses."""

import threading

from latentry.models.store.objects import ObjectStore

READS = ("get", "download", "children", "keys", "footprints")
WRITES = ("put", "create", "discard")


class Crash(BaseException):
    """Raised by every call to the store after a crash, so that no cleaning up reaches it."""


class SteppedThread(threading.Thread):
    """A thread that stands for a process, and pauses before each call to the store until `step`."""

    def __init__(self, name, work):
        super().__init__(name=name, daemon=True)
        self.work, self.error, self.next_call = work, None, None
        self.ended = self.crashed = False
        self._go, self._stopped = threading.Semaphore(0), threading.Semaphore(0)
        self.start()
        self._stopped.acquire()

    def run(self):
        """Do the work, and keep any error for `step` to raise."""
        try:
            self.work()
        except Crash:
            pass
        except BaseException as error:
            self.error = error
        self.ended = True
        self._stopped.release()

    def step(self):
        """Let the thread run until its next call to the store, or its end."""
        self._go.release()
        assert self._stopped.acquire(timeout=60), f"{self.name} waits for a paused process"
        if self.error:
            raise self.error

    def crash(self):
        """Make the pending call to the store, and every later one, raise `Crash`."""
        self.crashed = True
        self.step()

    def pause(self, call):
        """Block this thread before `call` until the test steps or crashes it."""
        if not self.crashed:
            self.next_call = call
            self._stopped.release()
            self._go.acquire()
        if self.crashed:
            raise Crash


def pause_at_store_calls(monkeypatch):
    """Patch the store so that a stepped thread pauses before each read and write."""

    def pausing(name, method):
        def call(objects, *arguments):
            if isinstance(process := threading.current_thread(), SteppedThread):
                process.pause((name, *arguments[:1]))
            return method(objects, *arguments)

        return call

    for name in (*READS, *WRITES):
        monkeypatch.setattr(ObjectStore, name, pausing(name, getattr(ObjectStore, name)))
