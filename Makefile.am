# The rules that all parts share. Each subject lists its own files in make/.

WARNINGS = -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Wshadow -Wformat=2 -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wundef -Wwrite-strings -Wframe-larger-than=16384
if WERROR
WARNINGS += -Werror
endif

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) $(patsubst -I%,-isystem %,$(filter -I%,$(DEPS_CFLAGS))) \
	-DSYSCONFDIR='"$(sysconfdir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"'
AM_CFLAGS = -std=gnu17 -pthread -ffunction-sections -fdata-sections $(WARNINGS) $(SANITIZE)
ARFLAGS = cr

# With archives and --as-needed, each program links only what it calls.
AM_LDFLAGS = -Wl,--as-needed -Wl,--gc-sections
OWN_LIBS = libdaemon.a libcli.a libperfd.a
LDADD = $(OWN_LIBS) $(DEPS_LIBS) -lopencsd_c_api -liberty -lm
UNIT_LIBS = $(LDADD) -lcmocka

noinst_LIBRARIES = $(OWN_LIBS)
libperfd_a_SOURCES =
libdaemon_a_SOURCES =
libcli_a_SOURCES =
nodist_libperfd_a_SOURCES =
nodist_libdaemon_a_SOURCES =

sbin_PROGRAMS = perfd
bin_PROGRAMS = perfctl
perfd_SOURCES = daemon/main.c
perfctl_SOURCES = cli/main.c
pkglibexec_PROGRAMS =
check_PROGRAMS =
dist_man_MANS =
dist_doc_DATA =
BUILT_SOURCES = $(SKELETONS)
CLEANFILES = $(BUILT_SOURCES) $(SKELETONS:.skel.h=.bpf.o) $(SKELETONS:.skel.h=.bpf.d)
EXTRA_DIST = $(SKELETONS:.skel.h=.bpf.c) LICENSE
SKELETONS =

BPF_CFLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -D__TARGET_ARCH_$(BPF_ARCH) -I$(srcdir) \
	-idirafter $(ASM_INCLUDE) $(filter -Werror,$(WARNINGS))

bpf/%.bpf.o: bpf/%.bpf.c
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(CLANG) $(BPF_CFLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c $< -o $@.tmp
	@$(BPFTOOL) gen object $@ $@.tmp && rm $@.tmp

bpf/%.skel.h: bpf/%.bpf.o
	$(AM_V_GEN)$(BPFTOOL) gen skeleton $< name $(*F)_bpf >$@.tmp && mv $@.tmp $@

.PRECIOUS: bpf/%.bpf.o
-include $(SKELETONS:.skel.h=.bpf.d)

# Workloads are single files that tests measure, so they are built without sanitizers.
WORKLOADS =
EXTRA_DIST += $(WORKLOADS:=.c)
CLEANFILES += $(WORKLOADS)
tests/workloads/%: tests/workloads/%.c
	@$(MKDIR_P) $(@D)
	$(AM_V_CCLD)$(CC) -D_GNU_SOURCE -O2 -g -pthread $(WARNINGS) $(WORKLOAD_FLAGS) $< -o $@

# Each fuzzer also builds as a plain program that replays tests/fuzz/corpus/NAME.
FUZZERS =
EXTRA_DIST += $(FUZZERS:=.c) tests/fuzz/replay.c
CLEANFILES += $(FUZZERS)
FUZZ_DRIVER = $(srcdir)/tests/fuzz/replay.c
tests/fuzz/%: tests/fuzz/%.c $(OWN_LIBS)
	@$(MKDIR_P) $(@D)
	$(AM_V_CCLD)$(COMPILE) $(AM_LDFLAGS) $(LDFLAGS) $< $(FUZZ_DRIVER) $(LDADD) -o $@

generated: $(BUILT_SOURCES)
workloads: $(WORKLOADS)
test-programs: all
	@$(MAKE) $(AM_MAKEFLAGS) test-programs-only
test-programs-only: $(check_PROGRAMS) $(WORKLOADS) $(FUZZERS)

RUN_TESTS = PERFD_BUILD=$(abs_builddir) PYTHONPATH=$(abs_srcdir)/tests PYTHONDONTWRITEBYTECODE=1 $(PYTHON)

# make check T='-k word' runs some of the tests.
check-local: test-programs-only
	$(RUN_TESTS) -m pytest $(abs_srcdir)/tests $(T)

# make bench B='switch read' runs some of the benchmarks.
bench: test-programs
	$(RUN_TESTS) -m bench $(B)

# make fuzz F='config varlink' FUZZ_SECONDS=300 runs some of the fuzzers, for longer.
F = $(FUZZERS:tests/fuzz/fuzz_%=%)
FUZZ_SECONDS = 60
fuzz:
	MAKEFLAGS= $(srcdir)/tests/fuzz/run $(FUZZ_SECONDS) $(F)

# The package is built from the tarball, which shows that the tarball is whole.
deb: dist
	rm -rf deb && mkdir deb && tar -xf $(DIST_ARCHIVES) -C deb
	cd deb/$(distdir) && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign

# make check-vm ROWS='5.10 arm64' runs some of the guests.
check-vm: test-programs
	@$(MAKE) $(AM_MAKEFLAGS) deb
	MAKEFLAGS= PERFD_BUILD=$(abs_builddir) $(srcdir)/tests/vm/check --deb $(abs_builddir)/deb/perfd_*.deb $(ROWS)

check-install: dist
	MAKEFLAGS= $(srcdir)/tests/check-install $(DIST_ARCHIVES)

distclean-local:
	rm -rf arm64 deb fuzz mypy

dist-hook:
	cd $(srcdir) && find tests docs -type f ! -name '*.pyc' ! -name '*.o' ! -path '*/.deps/*' \
		\( -name '*.py' -o -name '*.ini' -o -name '*.h' -o -path 'tests/fuzz/corpus/*' -o -path 'docs/*' \) | \
		xargs cp --parents -f -t $(abs_top_builddir)/$(distdir)

.PHONY: generated workloads test-programs test-programs-only bench fuzz deb check-vm check-install

include make/base.am
include make/counts.am
include make/socket.am
include make/events.am
include make/service.am
include make/jobs.am
include make/record.am
include make/trace.am
include make/history.am
include make/fleet.am
include make/profile.am
include make/coresight.am
