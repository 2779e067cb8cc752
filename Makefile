EXTENSION = pxrescan
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(srcdir)/pxrescan.control)
MODULE_big = pxrescan
PGFILEDESC = "pxrescan - sharded postgres_fdw that behaves like one machine"

srcdir := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
in_src = $(sort $(wildcard $(addprefix $(srcdir)/src/,$(1) */$(1))))
SOURCES = $(patsubst $(srcdir)/%,%,$(call in_src,*.c))
OBJS = $(SOURCES:.c=.o)
DATA = $(notdir $(wildcard $(srcdir)/pxrescan--*.sql))

PG_CPPFLAGS = -I$(srcdir)/src -I$(libpq_srcdir)
SHLIB_LINK = $(libpq)

# As PGXS does from 16 on.  Calls between our files are then direct.
PG_CPPFLAGS += -fvisibility=hidden '-DPGDLLEXPORT=__attribute__((visibility("default")))'

REGRESS = setup $(filter-out setup,$(sort $(basename $(notdir $(wildcard $(srcdir)/sql/*.sql)))))
REGRESS_OPTS = --encoding=UTF8 --no-locale
ISOLATION = iso_setup $(filter-out iso_setup,$(sort $(basename $(notdir $(wildcard $(srcdir)/specs/*.spec)))))

# Bitcode is for inlining SQL-callable functions, and none here is hot.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(call in_src,*.h)

.PHONY: dist
dist:
	git archive --format=zip --prefix=$(EXTENSION)-$(EXTVERSION)/ -o $(EXTENSION)-$(EXTVERSION).zip HEAD
