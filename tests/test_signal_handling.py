import signal

import pytest

from lra_bench.signal_handling import handling

SIGNALS = (signal.SIGHUP, signal.SIGUSR2)


@pytest.mark.parametrize(("outer", "expected"), [(lambda *_: None, SIGNALS), (signal.SIG_IGN, (signal.SIGUSR2,))])
def test_only_an_ignored_hang_up_stays_ignored_and_handlers_are_put_back(request, outer, expected):
    for number in SIGNALS:
        original = signal.signal(number, outer)
        request.addfinalizer(lambda number=number, original=original: signal.signal(number, original))
    received = []
    with handling(SIGNALS, lambda number, _: received.append(number)):
        for number in SIGNALS:
            signal.raise_signal(number)
    assert tuple(received) == expected
    assert [signal.getsignal(number) for number in SIGNALS] == [outer, outer]
