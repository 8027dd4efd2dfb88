def pytest_terminal_summary(terminalreporter, config):
    """Print what each benchmark noted beside its time."""
    noted = [bench for bench in config._benchmarksession.benchmarks if bench.extra_info]
    if noted:
        terminalreporter.section("figures")
    for bench in noted:
        figures = ", ".join(f"{name} {value:.3g}" for name, value in bench.extra_info.items())
        terminalreporter.line(f"{bench.name}: {figures}")
