from vm.guest import WORK, assert_agrees


def test_the_service_adopts_its_counts_on_this_kernel(service, tree):
    tree.run(*WORK)
    faults = service.row(tree)["total"]["page-faults"]
    service.restart()
    tree.run(*WORK)
    counts = service.row(tree)["total"]
    assert_agrees(counts["cpu-time"], tree.usage_ns())
    assert counts["page-faults"] > 1.5 * faults > 0
