import socket
import time
from contextlib import ExitStack

import pytest

from stopwise.scorers.deadlines import cut_at


class OpenResponse:
    """As much of a response as the watch uses, on one end of a pair of sockets."""

    is_closed = False

    def __init__(self, line, _far_end):
        self.line, self.extensions = line, {"network_stream": self}
        line.settimeout(30)

    def get_extra_info(self, name):
        return self.line

    def wait_for_the_cut(self):
        assert self.line.recv(1) == b""

    def assert_is_open(self):
        self.line.sendall(b"x")


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda: OpenResponse(*map(stack.enter_context, socket.socketpair()))


def after(seconds):
    return time.perf_counter() + seconds


def test_each_response_is_cut_at_its_own_deadline(opened):
    late, soon, sooner = opened(), opened(), opened()
    with cut_at(after(600), late), cut_at(after(0.1), soon), cut_at(after(0.05), sooner):
        sooner.wait_for_the_cut()
        soon.wait_for_the_cut()
        late.assert_is_open()


def test_a_response_that_was_read_in_time_keeps_its_connection(opened):
    read, stalled, deadline = opened(), opened(), after(0.5)
    with cut_at(deadline, read):
        pass
    with cut_at(deadline + 0.01, stalled):
        stalled.wait_for_the_cut()
    read.assert_is_open()


def test_a_response_without_a_socket_does_not_end_the_watch(opened):
    odd, stalled = opened(), opened()
    odd.extensions = {}
    with cut_at(after(0), odd), cut_at(after(0.05), stalled):
        stalled.wait_for_the_cut()
