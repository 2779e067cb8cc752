# Holds docs/reasons.md to the reasons that EXPLAIN can give.
use strict;
use warnings;

use FindBin;

use PostgreSQL::Test::Utils;
use Test::More;

my $root  = "$FindBin::RealBin/..";
my @given = slurp_file("$root/src/reasons.h") =~ /^#define \w+[\s\\]+"(.*)"$/mg;
my @explained =
  grep { !/^(?:Reason|-+)$/ } slurp_file("$root/docs/reasons.md") =~ /^\| (.*?) \|/mg;

cmp_ok(scalar @given, '>', 0, 'the source has reasons');
is_deeply([ sort @explained ], [ sort @given ],
	'the manual has each once, and no others');

done_testing();
