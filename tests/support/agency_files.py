"""Small files in the layouts of agencies and loggers. All names and figures are invented."""

EHYD = """\
Messstelle:      ;Musterbach
HZB-Nummer:      ;299999
Pegelnullpunkt:
  gültig seit:   ;Höhe [m ü.A.]:
   14.03.2010    ;00311,42
   14.03.2015    ;00311,38
Geographische Koordinaten:
  gültig seit:   ;Länge (Grad,Min,Sek):    ;Breite  (Grad,Min,Sek):
   14.03.2010    ;09 54 57                 ;47 04 03
Exportzeitreihe: ;(1234,Wasserstand,I,Mit,T,1,O,Z,0,,,)
Exportzeitraum:  ;01.01.2020 00:00; bis ;01.01.2021 00:00
Einheit:         ;[cm]
Werte:
14.03.2020 00:00:00;   140
15.03.2020 00:00:00;   141,5
16.03.2020 00:00:00;Lücke
"""

DINO = """\
Periode aangevraagd:,01-01-1800,tot:,29-03-2024,,,,
Referentie:,NAP,,,,,,

Locatie,Filternummer,X-coordinaat,Maaiveld (cm t.o.v. NAP),Startdatum,Einddatum,Meetpunt (cm t.o.v. NAP)
B99X0001,001,219930,526,15-10-1952,29-07-1954,551
B99X0001,001,219930,526,29-07-1954,27-04-2025,551

Locatie,Filternummer,Peildatum,Stand (cm t.o.v. MP),Stand (cm t.o.v. MV),Stand (cm t.o.v NAP),Bijzonderheid,,,
B99X0001,001,14-03-2021,120,95,431,,,,
B99X0001,001,28-03-2021,126,101,425,,,,
"""

KNMI_HOURLY = """\
# STN         LON(east)   LAT(north)  ALT(m)      NAME
# 999         5.180       52.100      1.90        Ergens
# YYYYMMDD  : datum (YYYY=jaar,MM=maand,DD=dag)
# HH        : tijd (HH=uur, UT.12 UT=13 MET, 14 MEZT)
# T         : Temperatuur (in 0.1 graden Celsius) op 1.50 m hoogte
# RH        : Uursom van de neerslag (in 0.1 mm) (-1 voor <0.05 mm)
# STN,YYYYMMDD,   HH,    T,   RH
#
  999,20210314,    1,   -1,   -1
  999,20210314,   24,   74,   12
"""

KNMI_DAILY = """\
STN      = stationsnummer/stationnumber
YYYYMMDD = datum/date (YYYY=jaar/year MM=maand/month DD=dag/day)
RD       = 24-uur som van de neerslag in tiende millimeters van 08.00 voorafgaande dag- 08.00 UTC huidige dag/
           daily precipitation amount in 0.1 mm over the period 08.00 preceding day - 08.00 UTC present day
SX       = codecijfer sneeuwdek om 08.00 uur UTC/code for the snow cover at 08.00 UTC:

           1                                    1 cm
           996                                996 cm

STN,YYYYMMDD,   RD,   SX,
999,20210711,  105,     ,
999,20210712,    0,     ,
"""

KISTERS = """\
#station_name;Upper weir
#station_no;01041
#stationparameter_name;S
#parametertype_name;Water Course Level
#ts_unitsymbol;cm
#rows;2
#Timestamp;Value;Quality Code;Interpolation Type
2024-05-01T00:00:00.000+10:00;396.0;10;102
2024-05-01T00:15:00.000+10:00;395.9;10;102
"""

HYDROLAB = """\
Log File Name : WEIR
Setup Date (MMDDYY) : 031321
Setup Time (HHMMSS) : 161200
Interval (HHMMSS) : 001500

"Date","Time","","Temp","","SpCond","","DO%","","DO",""
"MMDDYY","HHMMSS","","°C","","mS/cm","","Sat","","mg/l",""

031421,234500,"",20.1,"",1.25,"",91.0,"",8.2,""
31521,0,"",20.0,"",1.26,"",90.0,"",8.1,""
031521,1500,"",19.9,"",1.27,"",89.0,"",8.0,""
"""

ECOWATCH = """\
Date,Time,Temp,ODO%,ODO Conc,pH
y/m/d,hh:mm:ss,C,%,mg/L,
2021/03/14,10:00:00,12.0,38.1,4.1,7.4
2021/03/14,10:15:00,12.1,39.0,4.2,7.4
"""

LEV = """\
Data file for DataLogger.
DATE       : 03/20/21
[Instrument info from data header]
  Instrument number       =Test pond
  Sample Rate             =00 01:00:00 0
  Start Time              =00:00:00 14/03/21
  Stop Time               =00:00:05 14/03/21
[CHANNEL 1 from data header]
  Identification          =LEVEL
  Reference               =0.000     m
  Master Level            =0.000     m
[CHANNEL 2 from data header]
  Identification          =TEMPERATURE
  Reference               =0.000     Deg C
[Data]
3
2021/03/14 00:00:00.0       1.500        9.10
2021/03/14 01:00:00.0       1.501        9.11
2021/03/14 02:00:00.0       1.502        9.12
END OF DATA FILE OF DATALOGGER FOR WINDOWS
"""

RDB = """\
# Data provided for site 09999999
#    TS   parameter     statistic     Description
#    11       00065     00003     Gage height, feet (Mean)
#    12       00010     00001     Temperature, water, degrees Celsius (Maximum)
#    13       00010     00003     Temperature, water, degrees Celsius (Mean)
#    14       00300     00003     Dissolved oxygen, water, unfiltered, milligrams per liter (Mean)
#    15       00400     00008     pH, water, unfiltered, field, standard units (Mean)
#
agency_cd\tsite_no\tdatetime\t11_00065_00003\t12_00010_00001\t13_00010_00003\t14_00300_00003\t15_00400_00008
5s\t15s\t20d\t14n\t14n\t14n\t14n\t14n
USGS\t09999999\t2021-06-01\t2.10\t21.0\t18.0\t4.0\t7.2
"""

RDB_LEVELS = """\
# lev_dt        Date level measured
# lev_va        Water-level value in feet below land surface
# sl_lev_va     Water-level value in feet above specific vertical datum
agency_cd\tsite_no\tlev_dt\tlev_tm\tlev_tz_cd\tlev_va\tsl_lev_va\tlev_acy_cd
5s\t15s\t10d\t5d\t5s\t12s\t12s\t1s
USGS\t434400121275801\t2016-10-26\t09:22\tPDT\t28.33\t\t2
"""

WQX3 = """\
Location_Identifier,Activity_TypeCode,Activity_StartDate,Activity_StartTime,Activity_StartTimeZone,Activity_EndDate,\
Activity_EndTimeZone,Result_ResultDetectionCondition,Result_Characteristic,Result_MethodSpeciation,\
Result_SampleFraction,Result_Measure,Result_MeasureUnit,Result_MeasureStatusIdentifier,DetectionLimit_MeasureA,\
DetectionLimit_MeasureUnitA,LabSamplePrepMethod_StartDate
EX-1,Sample-Routine,2021-01-10,10:30:00,CST,,,,Dissolved oxygen (DO),,Dissolved,4.1,mg/L,Final,,,2021-01-12
EX-1,Sample-Routine,2021-01-10,10:30:00,CST,,,,Phosphorus,as P,Total,0.15,mg/L,Final,,,2021-01-12
EX-1,Sample-Routine,2021-01-10,10:30:00,CST,,,,Phosphorus,as P,Dissolved,0.01,mg/L,Final,,,2021-01-12
EX-1,Sample-Routine,2021-01-10,10:30:00,CST,,,Not Detected,Ammonia,as N,Total,,,Final,20,ug/L,2021-01-12
EX-1,Sample-Routine,2021-01-10,10:30:00,CST,,,,pH,,,2.0,None,Rejected,,,2021-01-12
EX-1,Quality Control Sample-Field Blank,2021-01-10,10:30:00,CST,,,,Zinc,,Total,9,mg/L,Final,,,2021-01-12
"""

ENVIRONMENT_AGENCY = """\
@id,sample.samplingPoint.notation,sample.samplingPoint.label,sample.sampleDateTime,determinand.label,\
determinand.definition,determinand.notation,resultQualifier.notation,result,determinand.unit.label
a/1,AN-1,MILL BRIDGE,2021-06-10T10:30:00,Oxygen Diss,"Oxygen, Dissolved as O2",9924,,4.1,mg/l
a/2,AN-1,MILL BRIDGE,2021-06-10T10:30:00,O Diss %sat,"Oxygen, Dissolved, % Saturation",9901,,41,%
a/3,AN-1,MILL BRIDGE,2021-06-10T10:30:00,Ammonia(N),Ammoniacal Nitrogen as N,0111,<,0.03,mg/l
"""

HUBEAU = """\
code_site;code_station;grandeur_hydro;date_debut_serie;date_obs;resultat_obs
X001;X00101;H;2024-05-01T00:05:00Z;2024-05-02T10:00:00Z;575.0
X001;X00101;Q;2024-05-01T00:05:00Z;2024-05-02T10:00:00Z;1200.0
"""

HOME_ASSISTANT = """\
entity_id,state,last_changed
sensor.bore_level,4.11,2024-05-01T01:00:00.000Z
sensor.bore_level,unavailable,2024-05-01T02:00:00.000Z
sensor.bore_temperature,12.7,2024-05-01T01:20:00.000Z
"""
