import signal

from bench.command import main

signal.signal(signal.SIGTERM, signal.default_int_handler)
main()
