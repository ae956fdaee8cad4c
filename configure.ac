AC_INIT([perfd], [0.1.0])
AC_CONFIG_SRCDIR([daemon/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_CANONICAL_HOST
AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S

AC_DEFUN([PERFD_NEED_PROG], [
  AC_ARG_VAR([$1], [the $2 program])
  AC_PATH_PROG([$1], [$2], [], [$PATH:/usr/sbin])
  AS_IF([test -z "$$1"], [AC_MSG_ERROR([$2 is missing: run ./bootstrap packages])])])
PERFD_NEED_PROG([CLANG], [clang])
PERFD_NEED_PROG([BPFTOOL], [bpftool])
PERFD_NEED_PROG([PROTOC_C], [protoc-c])
AC_ARG_VAR([PYTHON], [the Python that runs the tests])
: "${PYTHON:=/usr/bin/python3}"

PKG_CHECK_MODULES([DEPS], [libevent_core libevent_extra libbpf >= 1.1 libsystemd libcgroup json-c inih sqlite3
  libtracefs libtraceevent libdw libelf libprotobuf-c zlib libopencsd ncursesw libcurl libseccomp])
AC_CHECK_HEADERS([uthash.h perfmon/pfmlib.h libiberty/demangle.h], [],
  [AC_MSG_ERROR([a header is missing: run ./bootstrap packages])])

AS_CASE([$host_cpu], [x86_64], [BPF_ARCH=x86], [aarch64], [BPF_ARCH=arm64],
  [AC_MSG_ERROR([perfd runs on x86-64 and arm64, not on $host_cpu])])
AC_SUBST([BPF_ARCH])
AC_SUBST([ASM_INCLUDE], [$($CC -print-sysroot 2>/dev/null)/usr/include/$($CC -print-multiarch)])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST])],
  [SANITIZE="-fsanitize=$enableval -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZE])

AM_CONDITIONAL([NATIVE], [test "$cross_compiling" = no])

# With no --prefix, the configuration is where the manuals say.
AS_IF([test "$prefix:$sysconfdir" = 'NONE:${prefix}/etc'], [sysconfdir=/etc])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
